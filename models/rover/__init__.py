"""ROVER: does reasoning in text help image generation (IG), and do generated images help text answers (TG)?"""
