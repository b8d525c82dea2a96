weft_module(event USES base)
