"""Inpainting a series. `inpainter.py` shows the steps."""
