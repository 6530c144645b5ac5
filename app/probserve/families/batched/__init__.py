"""What the families share that work on dense tables with a row for each sum or fit."""
