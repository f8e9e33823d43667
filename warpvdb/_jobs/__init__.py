"""Commands on files and folders: what the command line and `process_folder` share."""
