"""Private: the IR, its builder and printer, and the front end. Users import `chad` alone."""
