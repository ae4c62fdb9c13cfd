"""What workflows, activities and bridges hand each other, and every name stored in a history.

All of it is a stored format: add optional fields and new names, and change nothing.
"""
