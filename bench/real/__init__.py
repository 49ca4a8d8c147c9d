"""Models as people really have them: trained or published files, with real inputs."""
