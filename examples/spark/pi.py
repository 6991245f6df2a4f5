"""Estimates pi by throwing darts. Its one argument is how many."""

import random
import sys

from pyspark.sql import SparkSession


def hits(_: int) -> int:
    return int(random.random() ** 2 + random.random() ** 2 < 1)


darts = int(sys.argv[1])
spark = SparkSession.builder.getOrCreate()
inside = spark.sparkContext.range(darts).map(hits).sum()
print(f"pi is about {4 * inside / darts:.1f}")
