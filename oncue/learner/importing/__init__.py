"""Reading past conversations in the forms that teams have them, and storing them."""
