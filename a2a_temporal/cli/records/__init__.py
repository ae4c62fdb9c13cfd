"""The commands that show what happened: `export` and `report`."""
