weft_module(render USES analysis output)
