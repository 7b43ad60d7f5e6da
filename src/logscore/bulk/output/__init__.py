"""Results, and their forms as text, pictures and files."""
