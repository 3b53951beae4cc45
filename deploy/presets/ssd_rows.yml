# An SSD that ends as the Open Model Zoo's do. Class 0 is its background, so name that first.
task: detection
colour: BGR
scale: 1
outputs: ssd_rows
