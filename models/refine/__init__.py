"""The M1-TTS loop: verify, crop, regenerate, paste back."""
