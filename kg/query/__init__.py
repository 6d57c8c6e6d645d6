"""Ad-hoc questions: the one layer under Python, the shell and HTTP."""
