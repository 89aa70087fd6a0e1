"""Every option, declared once. Flags, the keys of recipe files and `Recipe` derive from these."""
