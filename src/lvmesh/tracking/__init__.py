"""The wall's motion, and the valve in long-axis views."""
