"""What a Universal Agent calls: the templates' form, and a launch made from it."""
