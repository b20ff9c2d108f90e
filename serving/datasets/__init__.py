"""Reading images and their labels from folders and tables. Galleries, pages and training share these rules."""
