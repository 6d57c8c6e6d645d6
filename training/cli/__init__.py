"""The commands that train models and use them. Each imports torch only when it is called."""
