package com.example.healthy;

import java.util.Arrays;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import scala.Tuple2;

/** Counts words with a local Spark. It cannot hang. */
public final class HealthySpark {
    public static void main(String[] args) {
        SparkConf settings = new SparkConf().setMaster("local[2]").setAppName("words").set("spark.ui.enabled", "false")
                .set("spark.driver.host", "127.0.0.1").set("spark.driver.bindAddress", "127.0.0.1");
        try (JavaSparkContext spark = new JavaSparkContext(settings)) {
            System.out.println(spark.parallelize(Arrays.asList("a", "b", "a", "c"), 4)
                    .mapToPair(word -> new Tuple2<>(word, 1)).reduceByKey(Integer::sum).collectAsMap());
        }
    }
}
