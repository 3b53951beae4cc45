Preprocess:
- interp: 1
  keep_ratio: false
  target_size: [416, 416]
  type: Resize
- is_scale: true
  mean: [0.5, 0.5, 0.5]
  std: [0.5, 0.5, 0.5]
  type: NormalizeImage
- {type: Permute}
arch: YOLO
label_list: [qr_code, aruco_marker, barcode]
