"""What the back ends for Cortex-M share."""
