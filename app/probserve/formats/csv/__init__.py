"""CSV as people save it, read by Arrow; and CSV as programs expect it, written."""
