from sim2real_env.cli import main

main()
