weft_module(analysis USES model)
