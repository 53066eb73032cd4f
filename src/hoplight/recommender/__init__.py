"""Raw ids, filters, top-k, fallbacks, reasons and the model folder, written once for every model."""
