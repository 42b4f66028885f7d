"""A model as one archive, or as a repository on the Hugging Face hub."""
