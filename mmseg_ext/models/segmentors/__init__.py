from .hanet import HANetCascadeEncoderDecoder, HANetEncoderDecoder

__all__ = ['HANetCascadeEncoderDecoder', 'HANetEncoderDecoder']
