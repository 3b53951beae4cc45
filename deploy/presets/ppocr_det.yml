# A PP-OCR text detector, with the defaults of PaddleOCR 3's pipeline.
task: text_detection
max_side: 4000          # a larger image is shrunk; the sides are then rounded to multiples of 32
pixel_threshold: 0.3    # a pixel above this is text
threshold: 0.6          # the least mean of a box's pixels
unclip: 1.5             # how far a box grows round its pixels
colour: BGR
mean: [0.485, 0.456, 0.406]
std: [0.229, 0.224, 0.225]
