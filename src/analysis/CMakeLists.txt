weft_module(analysis USES timeline)
