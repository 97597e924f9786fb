"""Fine-tuning a verifier, on TRL and PEFT."""
