"""Keeps the names and signatures of earlier releases working. Today's code uses none of them."""
