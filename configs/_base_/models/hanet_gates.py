# Sites L1 to L4 of a ResNet DeepLabv3+. They are a variable, and not under `model`,
# because MMEngine lets only one base define a key.
gates = [
    dict(source='backbone.layer3', target='backbone.layer4'),
    dict(source='backbone.layer4', target='decode_head.aspp'),
    dict(source='decode_head.aspp', target='decode_head.project'),
    dict(source='decode_head.decoder:input', target='decode_head.decoder'),
]
