# A shop with three cameras, for `deploy run shop.yml`. docs/sites.md describes every key.
# Paths are relative to this file, and ${NAME} is replaced by that environment variable.
model: yolov3.onnx
classes: [person]
threshold: 0.4

cameras:
  door:
    # A camera's low-resolution stream is enough, and is much cheaper to decode.
    source: rtsp://admin:${DOOR_PASSWORD}@door.local/stream2
    # Points are [x, y] on an image of this height and width. They are scaled to any other size.
    size: [360, 640]
    # `deploy run shop.yml --check` draws the lines and zones, with the name of each side.
    lines:
      gate: {points: [[320, 0], [320, 360]], left: in, right: out}
  till:
    source: rtsp://admin:${DOOR_PASSWORD}@till.local/stream2
    zones:
      queue: [[0, 120], [300, 120], [300, 360], [0, 360]]
  yard:
    source: 0              # the first USB camera
    anchor: centre         # locate an object by its box's centre, for a view from above
    classes: [person, car]
    threshold: {person: 0.35, car: 0.6}

# Save an image whenever an object appears, crosses a line or enters a zone.
# `keep` and `max_size` delete only these images, never other files in the folder.
snapshots:
  folder: evidence
  keep: 7d
  max_size: 2GB

# Uncomment these to send events. While a receiver is unreachable, they wait in shop.spool.
# mqtt:
#   url: mqtt://shop:${MQTT_PASSWORD}@broker.local
#   topic: shop
# webhook:
#   url: http://erp.local/events
