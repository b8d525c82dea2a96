"""A span's percentiles for each host, from a data set of `weft export --format parquet`.

    spark-submit p99_by_host.py DATA_SET SPAN

Prints a JSON object for each host, with the figures that `weft stats` gives for its recordings.
"""

import json
import sys

from pyspark.sql import SparkSession

# By nearest rank. Counting equal durations first keeps what is sorted small.
EXACT = """
    with counted as (
        select host, duration_ns, count(*) as n from spans where name = :span group by all
    ), ranked as (
        select host, duration_ns,
            sum(n) over (partition by host order by duration_ns) as rank,
            sum(n) over (partition by host) as total
        from counted
    )
    select host, max(total) as count, min(duration_ns) as min_ns, max(duration_ns) as max_ns,
        min(duration_ns) filter (where rank * 100 >= total * 50) as p50_ns,
        min(duration_ns) filter (where rank * 100 >= total * 99) as p99_ns
    from ranked group by host order by host
"""


def rounded(ns: int, count: int, least: int, most: int) -> int:
    """Past 512 spans, `weft stats` gives the middle of the durations that share 8 leading bits."""
    if count <= 512:
        return ns
    step = 1 << max(ns.bit_length() - 8, 0)
    return min(max(ns - ns % step + step // 2, least), most)


def main(data_set: str, span: str) -> None:
    spark = SparkSession.builder.appName("p99 by host").getOrCreate()
    # A host called 007 is not the number 7.
    spark.conf.set("spark.sql.sources.partitionColumnTypeInference.enabled", "false")
    spark.read.parquet(f"{data_set}/spans").createOrReplaceTempView("spans")
    for row in spark.sql(EXACT, args={"span": span}).collect():
        answer = {"host": row.host, "count": row["count"], "max_ns": row.max_ns}
        for key in ("p50_ns", "p99_ns"):
            answer[key] = rounded(row[key], row["count"], row.min_ns, row.max_ns)
            answer[f"exact_{key}"] = row[key]
        print(json.dumps(answer))
    spark.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
