"""From bags, messages and footage to results."""
