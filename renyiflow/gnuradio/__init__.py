"""renyiflow's blocks inside GNU Radio, and their definitions for its Companion."""
