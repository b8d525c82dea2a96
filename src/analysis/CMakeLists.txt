weft_module(analysis USES output)
