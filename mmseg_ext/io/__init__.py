"""Files: images, masks, video, discovery, the array cache and the output policy."""
