"""Traces that released wefts wrote, and what they mean."""
