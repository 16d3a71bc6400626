"""Files and folders: archives, text, manifests, atomic folders and the cache."""
