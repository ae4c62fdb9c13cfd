"""The versions of A2A as pure JSON converters. Inside the product there is only 1.0.

Reading is the same for every version and lenient: whatever has a plain meaning is taken, and the rest raises a
`Refusal` that names the field. Writing is strict, with one module for each older version.
"""
