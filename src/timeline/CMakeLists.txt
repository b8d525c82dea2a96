weft_module(timeline USES formats recording)
