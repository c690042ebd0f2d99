"""The written schemas of stored files, apart from the classes that they are read into."""
