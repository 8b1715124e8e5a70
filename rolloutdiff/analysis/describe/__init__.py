"""Behaviours as a reader gets them: listed, titled and cited."""
