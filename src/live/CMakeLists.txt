weft_module(live USES capture output)
