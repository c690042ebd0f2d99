"""Reading a user's own PyBullet or MuJoCo environment: its shapes once, and its poses each step."""
