weft_module(output USES timeline)
