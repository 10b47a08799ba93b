"""Where a user's array is stored. `choice` picks a back end at the door; algorithms never ask."""
