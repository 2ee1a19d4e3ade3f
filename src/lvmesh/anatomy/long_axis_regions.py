"""The regions and the standard planes of long-axis views."""

BACKGROUND, LEFT_CAVITY, MYOCARDIUM, RIGHT_CAVITY, LEFT_ATRIUM, RIGHT_ATRIUM, AORTIC_ROOT = range(7)
"""Label values, and channel indices of the long-axis networks."""
REGION_NAMES = (
    "background",
    "left_ventricle",
    "myocardium",
    "right_ventricle",
    "left_atrium",
    "right_atrium",
    "aortic_root",
)
VIEW_NAMES = ("two-chamber", "three-chamber", "four-chamber")
"""The networks' plane classes, which are followed by one class for all other planes."""
TWO_CHAMBER, THREE_CHAMBER, FOUR_CHAMBER = VIEW_NAMES
ATRIA = (REGION_NAMES[LEFT_ATRIUM], REGION_NAMES[RIGHT_ATRIUM])
ATRIAL_OPENING_FRACTION = 0.68
"""Of an atrium's largest inscribed radius. Narrower parts are veins or the appendage."""
