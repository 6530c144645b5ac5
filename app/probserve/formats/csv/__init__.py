"""CSV as people save it, read a batch of rows at a time; and CSV as programs expect it, written."""
