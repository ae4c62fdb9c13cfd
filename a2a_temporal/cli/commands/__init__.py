"""The commands and their options. Each imports what is slow only when it runs."""
