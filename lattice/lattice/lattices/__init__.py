"""Texts as FLAT's samples: windows, character ids, matched words and gold tags."""
