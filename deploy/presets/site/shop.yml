# A shop with three cameras, for `deploy run shop.yml`. docs/sites.md has every key.
# Paths are relative to this file, and ${NAME} reads the environment.
model: yolov3.onnx
classes: [person]
threshold: 0.4

cameras:
  door:
    # A camera's smaller stream is enough, and costs far less to decode.
    source: rtsp://admin:${DOOR_PASSWORD}@door.local/stream2
    # Points are [x, y] on a picture of this height and width, and follow it to any other size.
    size: [360, 640]
    # `deploy run shop.yml --check` draws them, with the name of each side.
    lines:
      gate: {points: [[320, 0], [320, 360]], left: in, right: out}
  till:
    source: rtsp://admin:${DOOR_PASSWORD}@till.local/stream2
    zones:
      queue: [[0, 120], [300, 120], [300, 360], [0, 360]]
  yard:
    source: 0              # the first USB camera
    anchor: centre         # for a view from above
    classes: [person, car]
    threshold: {person: 0.35, car: 0.6}

# A picture for each appearance, crossing and entry. Only these pictures are ever deleted.
snapshots:
  folder: evidence
  keep: 7d
  max_size: 2GB

# Events wait in shop.spool while a receiver is away.
# mqtt:
#   url: mqtt://shop:${MQTT_PASSWORD}@broker.local
#   topic: shop
# webhook:
#   url: http://erp.local/events
